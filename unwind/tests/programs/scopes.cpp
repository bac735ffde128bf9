// SPDX-License-Identifier: MIT OR Apache-2.0
// Inlined functions to which gcc gives no mangled name.

#define INLINE __attribute__((always_inline))

volatile long sink;

namespace {
struct Mesh {
	inline INLINE void area() { sink = 1; }
};

struct Ring {
	inline INLINE void area();
};

void Ring::area()
{
	auto part = []() INLINE { sink = 2; };
	part();
}
}

int main()
{
	Mesh().area();
	Ring().area();
}
