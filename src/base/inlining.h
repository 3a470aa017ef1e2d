/* For paths on which the compiler's own choice of what to inline was measured to be worse. */
#ifndef LAP_BASE_INLINING_H
#define LAP_BASE_INLINING_H

#define LAP_ALWAYS_INLINE static inline __attribute__((always_inline))
#define LAP_OUT_OF_LINE static __attribute__((noinline))

#endif
