// Prints the median seconds of one N x N product, as a plain C program gets it from its BLAS.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void sgemm_(const char *, const char *, const int *, const int *, const int *, const float *,
            const float *, const int *, const float *, const int *, const float *, float *, const int *);

enum { MOST_SAMPLES = 1000 };

static int n;
static float *a, *b, *c;

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec * 1e-9;
}

static float *matrix(void) {
	float *m;
	if (posix_memalign((void **)&m, 64, sizeof(float) * n * n)) exit(1);
	for (int i = 0; i < n * n; i++) m[i] = 2 * drand48() - 1;
	return m;
}

static double products(int count) {
	const float one = 1, zero = 0;
	double start = now();
	while (count--) sgemm_("N", "N", &n, &n, &n, &one, a, &n, b, &n, &zero, c, &n);
	return now() - start;
}

static int ascending(const void *x, const void *y) {
	return (*(const double *)x > *(const double *)y) - (*(const double *)x < *(const double *)y);
}

int main(int argc, char **argv) {
	if (argc != 2 || (n = atoi(argv[1])) < 1) return 2;
	a = matrix(), b = matrix(), c = matrix();
	for (double end = now() + 0.1; now() < end;) products(1);
	int batch = 1;
	while (products(batch) < 1e-3) batch *= 2;

	double samples[MOST_SAMPLES];
	int count = 0;
	for (double end = now() + 0.2; count < MOST_SAMPLES && (count < 5 || now() < end);)
		samples[count++] = products(batch) / batch;
	qsort(samples, count, sizeof *samples, ascending);
	printf("%g\n", samples[count / 2]);
	return 0;
}
