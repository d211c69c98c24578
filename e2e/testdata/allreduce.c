// For each size in bytes among its arguments, prints the median time of the slowest rank in MPI_Allreduce.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST = 200, FEWEST = 5 };

static int ascending(const void *a, const void *b) {
	double x = *(const double *)a, y = *(const double *)b;
	return (x > y) - (x < y);
}

static double slowest(float *in, float *out, int count) {
	MPI_Barrier(MPI_COMM_WORLD);
	double start = MPI_Wtime(), worst;
	MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
	double took = MPI_Wtime() - start;
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Allreduce(&took, &worst, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	return worst;
}

int main(int argc, char **argv) {
	int rank;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int arg = 1; arg < argc; arg++) {
		int count = atoi(argv[arg]) / sizeof(float), n = 0;
		float *in = calloc(count, sizeof *in), *out = calloc(count, sizeof *out);
		double times[MOST], spent = 0;
		slowest(in, out, count);
		while (n < FEWEST || (n < MOST && spent < 0.5))
			spent += times[n++] = slowest(in, out, count);
		qsort(times, n, sizeof *times, ascending);
		if (rank == 0)
			printf("%s %.9f\n", argv[arg], (times[n / 2] + times[(n - 1) / 2]) / 2);
		free(in);
		free(out);
	}
	return MPI_Finalize();
}
