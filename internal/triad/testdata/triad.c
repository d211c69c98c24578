// The triad as a plain C loop. Usage: triad VALUES SAMPLES CPU...
// It prints the seconds of each pass, one to a line.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

static double *a, *b, *c;
static long values, samples, threads, arrived;
static char **cpus;

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec * 1e-9;
}

// meet spins until all threads have called it so many times.
static void meet(long times) {
	__atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < times * threads) {}
}

static void triad(double *restrict a, const double *restrict b, const double *restrict c, long n) {
	for (long i = 0; i < n; i++) a[i] = b[i] + 3 * c[i];
}

static void *work(void *argument) {
	long thread = (long)argument, share = values / threads, first = thread * share;
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(atoi(cpus[thread]), &set);
	if (sched_setaffinity(0, sizeof set, &set)) exit(1);
	for (long i = first; i < first + share; i++) a[i] = 0, b[i] = i, c[i] = 2;
	for (long sample = 0; sample < samples; sample++) {
		meet(2 * sample + 1);
		double start = now();
		triad(a + first, b + first, c + first, share);
		meet(2 * sample + 2);
		if (!thread) printf("%.9f\n", now() - start);
	}
	if (a[first + share - 1] != first + share + 5) exit(1);
	return NULL;
}

// Huge pages, and arrays that start in different cache sets, give the loop its best.
static double *array(int number) {
	size_t bytes = (values + 1024) * sizeof(double);
	double *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED) exit(1);
	madvise(memory, bytes, MADV_HUGEPAGE);
	return memory + 320 * number;
}

int main(int argc, char **argv) {
	values = atol(argv[1]), samples = atol(argv[2]), cpus = argv + 3, threads = argc - 3;
	a = array(0), b = array(1), c = array(2);
	pthread_t ids[threads];
	for (long i = 0; i < threads; i++)
		if (pthread_create(&ids[i], NULL, work, (void *)i)) return 1;
	for (long i = 0; i < threads; i++) pthread_join(ids[i], NULL);
}
