"""Drives headless Chromium and Firefox, each through its own protocol and with no network."""

import base64
import json
import os
import signal
import socket
import subprocess
import time

CHROMIUM_FLAGS = [
    "--headless",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # It refuses to start as root otherwise.
    "--no-first-run",
    "--disable-gpu",
    "--disable-extensions",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-smooth-scrolling",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]
FIREFOX_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "browser.startup.page": 0,
    "browser.translations.enable": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "extensions.enabledScopes": 0,
    "general.smoothScroll": False,
}

# Events that follow a frame, such as scrolling and resizing, may give the page more work.
SETTLED = """{
    for (let calm = 0; calm < 2;) {
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        calm = document.body?.getAttribute("aria-busy") === "true" ? 0 : calm + 1;
    }
}"""
WATCH_ERRORS = """{
    window.errors = [];
    for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"]) {
        window.addEventListener(kind, (e) => window.errors.push(`${e.message || e.reason}`));
    }
}"""

# Each key's code on Windows, which Chromium wants, and its character in WebDriver.
KEYS = {
    "Enter": (13, "\ue006"),
    "Shift": (16, "\ue008"),
    "Control": (17, "\ue009"),
    "Escape": (27, "\ue00c"),
    "End": (35, "\ue010"),
    "Home": (36, "\ue011"),
    "ArrowUp": (38, "\ue013"),
    "ArrowRight": (39, "\ue014"),
    "ArrowDown": (40, "\ue015"),
}


def logic(test):
    """Marks a test that depends on nothing in which browsers differ."""
    test.is_logic = True
    return test


class Browser:
    """Whatever acts on the page also waits until the page has finished answering."""

    visits = 0

    def evaluate(self, code):
        """The value of an expression, or what a function's body in braces returns."""
        return self.run(f"(async () => {code})()")

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()

    def settle(self):
        self.evaluate(SETTLED)

    def open(self, path, fragment=""):
        # With the same URL but for its fragment, the page would not be loaded again.
        self.visits += 1
        self.navigate(f"{path.resolve().as_uri()}?{self.visits}{fragment}")
        assert self.evaluate("location.search + document.readyState") == f"?{self.visits}complete"
        self.evaluate(WATCH_ERRORS)
        self.settle()

    def errors(self):
        return self.evaluate("window.errors")

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({selector!r})].map((e) => e.textContent)"
        )

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def place(self, selector):
        return self.evaluate(
            f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()"
        )

    def until(self, condition):
        while not self.evaluate(condition):
            self.settle()
        self.settle()

    def drag(self, *points, held=None):
        """Presses the mouse button at the first point, and releases it at the last."""
        self.pointer([(round(x), round(y)) for x, y in points], held)
        self.settle()

    def click(self, selector, text="", held=None):
        """On the start of the first such element that has the text."""
        box = self.evaluate(
            f"""{{
            const element = [...document.querySelectorAll({selector!r})]
                .find((e) => e.textContent.includes({text!r}));
            element.scrollIntoView({{block: "nearest"}});
            return element.getClientRects()[0].toJSON();
        }}"""
        )
        self.drag((box["x"] + min(box["width"] / 2, 8), box["y"] + box["height"] / 2), held=held)

    def press(self, *keys, held=None):
        for key in keys:
            self.key(key, held)
            self.settle()

    def search(self, query):
        self.evaluate(
            f"""{{
            page.focusSearch();
            document.execCommand({"'insertText'" if query else "'delete'"}, false, {query!r});
        }}"""
        )
        self.settle()


class Chromium(Browser):
    program = "chromium"

    def __init__(self, profile):
        # It reads commands on descriptor 3 and answers on 4, so it opens no port.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *CHROMIUM_FLAGS]
            + [f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.unread, self.notices, self.calls, self.session = b"", [], 0, {}

    def connect(self):
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        self.resize(1280, 800)

    def receive(self):
        while b"\0" not in self.unread:
            data = self.process.stdout.read1(1 << 20)
            assert data, "Chromium has exited"
            self.unread += data
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.notices.append(message)
        return message

    def call(self, method, **parameters):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in message, message
        return message["result"]

    def heard(self, *methods):
        return [notice["params"] for notice in self.notices if notice["method"] in methods]

    def errors(self):
        """Also any request but that for the page itself."""
        requests = self.heard("Network.requestWillBeSent")[1:]
        return super().errors() + self.heard("Runtime.exceptionThrown") + requests

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def navigate(self, url):
        self.notices.clear()
        loaded = {"name": "load", "loaderId": self.call("Page.navigate", url=url)["loaderId"]}
        while not any(loaded.items() <= e.items() for e in self.heard("Page.lifecycleEvent")):
            self.receive()

    def run(self, code):
        answer = self.call(
            "Runtime.evaluate", expression=code, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def mouse(self, kind, x, y, held=None, **more):
        modifiers = {"Control": 2, "Shift": 8, None: 0}[held]
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, modifiers=modifiers, **more)

    def pointer(self, points, held):
        self.mouse("mousePressed", *points[0], held, button="left", buttons=1, clickCount=1)
        for point in points[1:]:
            self.mouse("mouseMoved", *point, held, button="left", buttons=1)
        self.mouse("mouseReleased", *points[-1], held, button="left", clickCount=1)

    def key(self, key, held):
        code = KEYS[key][0] if key in KEYS else ord(key.upper()) if key.isalnum() else 0
        modifiers = {"Control": 2, "Shift": 8, None: 0}[held]
        for kind in ("keyDown", "keyUp"):
            self.call(
                "Input.dispatchKeyEvent",
                type=kind,
                key=key,
                modifiers=modifiers,
                windowsVirtualKeyCode=code,
            )

    def wheel(self, x, y, pixels):
        self.mouse("mouseWheel", x, y, deltaX=0, deltaY=pixels)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


class Firefox(Browser):
    """Through Marionette, on a loopback port that Firefox picks and writes in its profile."""

    program = "firefox-esr"

    def __init__(self, profile):
        profile.mkdir(exist_ok=True)
        (profile / "user.js").write_text(
            "".join(f"user_pref({k!r}, {json.dumps(v)});\n" for k, v in FIREFOX_PREFERENCES.items())
        )
        self.process = subprocess.Popen(
            [self.program, "--headless", "--marionette", "--no-remote", "--profile", profile],
            env={"PATH": os.environ["PATH"], "HOME": str(profile)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.profile, self.stream = profile, None

    def connect(self):
        port = self.profile / "MarionetteActivePort"
        while not (port.exists() and port.read_text()):
            assert self.process.poll() is None, "Firefox has exited"
            time.sleep(0.05)
        with socket.create_connection(("127.0.0.1", int(port.read_text()))) as connection:
            self.stream = connection.makefile("rwb")
        self.receive()
        self.call("NewSession", timeouts={"script": 300000})
        self.navigate("about:blank")
        self.resize(1280, 800)

    def close(self):
        super().close()
        if self.stream:
            self.stream.close()

    def receive(self):
        length = b""
        while (byte := self.stream.read(1)) != b":":
            assert byte, "Firefox has exited"
            length += byte
        return json.loads(self.stream.read(int(length)))

    def call(self, command, **parameters):
        request = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(request), request))
        self.stream.flush()
        *_, error, result = self.receive()
        assert error is None, error
        return result

    def resize(self, width, height):
        frame = self.evaluate("[outerWidth - innerWidth, outerHeight - innerHeight]")
        self.call("SetWindowRect", width=width + frame[0], height=height + frame[1])
        while self.evaluate("[innerWidth, innerHeight]") != [width, height]:
            self.settle()

    def navigate(self, url):
        # Marionette does not wait for a page whose URL has the fragment of the present one.
        if "#" in url:
            self.call("Navigate", url="about:blank")
        self.call("Navigate", url=url)

    def run(self, code):
        return self.call("ExecuteScript", script=f"return {code}", args=[])["value"]

    def act(self, kind, actions, held):
        """Each source does one action a tick, so a key that is held starts a tick early."""
        keys = [{"type": "keyDown", "value": KEYS[held][1]}] if held else []
        if kind == "key":
            sources = [{"type": "key", "id": "key", "actions": keys + actions}]
        else:
            sources = [
                {"type": "key", "id": "key", "actions": keys},
                {"type": kind, "id": kind, "actions": [{"type": "pause"}, *actions]},
            ]
        self.call("PerformActions", actions=sources)
        self.call("ReleaseActions")

    def pointer(self, points, held):
        first, *rest = [{"type": "pointerMove", "x": x, "y": y, "duration": 0} for x, y in points]
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self.act("pointer", [first, down, *rest, up], held)

    def key(self, key, held):
        value = KEYS[key][1] if key in KEYS else key
        self.act("key", [{"type": kind, "value": value} for kind in ("keyDown", "keyUp")], held)

    def wheel(self, x, y, pixels):
        scroll = {"type": "scroll", "x": x, "y": y, "deltaX": 0, "deltaY": pixels}
        self.act("wheel", [scroll], None)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("TakeScreenshot", full=False)["value"]))
