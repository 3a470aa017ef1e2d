// A program that knows nothing of lastlap, and takes the steps that its arguments name.
package main

import (
	"os"
	"strings"
)

var nowhere *int
var few = []int{1}

//go:noinline
func load() int { return *nowhere }

//go:noinline
func index(at int) int { return few[at] }

//go:noinline
func survive() int {
	defer func() { _ = recover() }()
	return *nowhere + 1
}

//go:noinline
func serve(step string) {
	switch step {
	case "fault":
		load()
	case "panic":
		index(7)
	case "recover":
		survive()
	case "exit":
		os.Exit(2)
	case "tracer":
		status, _ := os.ReadFile("/proc/self/status")
		os.Stdout.WriteString(strings.Fields(strings.Split(string(status), "TracerPid:")[1])[0])
	}
}

func main() {
	for _, step := range os.Args[1:] {
		serve(step)
	}
}
