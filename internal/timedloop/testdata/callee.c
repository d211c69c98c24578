// Functions for the timed loop to call. Each leaves its evidence in the caller's memory.
#include <stdint.h>
#include <time.h>

typedef uint64_t u64;

// keep stores its arguments after the first, then spoils those on the stack, as C allows.
int keep(u64 *out, u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g, u64 h, u64 i, u64 j, u64 k, u64 l, u64 m) {
	u64 all[] = {a, b, c, d, e, f, g, h, i, j, k, l, m};
	for (int n = 0; n < 13; n++)
		out[n] = all[n];
	*(volatile u64 *)&m = 0;
	return 0;
}

// The compiler trusts its caller for the alignment of 16, and volatile hides that from the optimiser.
int misalignment(void) {
	_Alignas(16) char local[16];
	volatile uintptr_t address = (uintptr_t)local;
	return address % 16;
}

// note appends id to a log whose first word is its length.
int note(u64 *log, u64 id) {
	log[++log[0]] = id;
	return 0;
}

// fail_at counts its calls and returns code from the nth, in the whole register.
u64 fail_at(u64 *count, u64 n, u64 code) { return ++*count == n ? code : 0; }

static u64 now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ull + t.tv_nsec;
}

// spin_next takes as many nanoseconds as the next entry of a list whose first word is its position.
int spin_next(u64 *list) {
	u64 end = now() + list[++list[0]];
	while (now() < end) {
	}
	return 0;
}

// stop_when_set counts its calls in state[0] and fails once state[1] is set.
int stop_when_set(u64 *state) {
	__atomic_add_fetch(&state[0], 1, __ATOMIC_SEQ_CST);
	return __atomic_load_n(&state[1], __ATOMIC_SEQ_CST);
}

int nothing(void) { return 0; }

// plain_loop is what the timed loop is compared with. Its calls have as many arguments as MPI_Recv.
int plain_loop(int (*fn)(u64, u64, u64, u64, u64, u64, u64), u64 n) {
	while (n--)
		if (fn(1, 2, 3, 4, 5, 6, 7))
			return 1;
	return 0;
}
