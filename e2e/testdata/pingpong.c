/* The plain way to time 8 bytes between two ranks. Prints half a round trip
 * in seconds: the median of many batches, each timed as a whole. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { BYTES = 8, TRIPS = 100, WARM_UP = 100, BATCHES = 501 };

static int ascending(const void *a, const void *b) {
	double x = *(const double *)a, y = *(const double *)b;
	return (x > y) - (x < y);
}

static double time_batch(int rank) {
	static char out[BYTES], in[BYTES];
	double began = MPI_Wtime();
	for (int i = 0; i < TRIPS; i++) {
		if (rank == 0)
			MPI_Send(out, BYTES, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
		MPI_Recv(in, BYTES, MPI_BYTE, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		if (rank == 1)
			MPI_Send(out, BYTES, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
	}
	return (MPI_Wtime() - began) / TRIPS / 2;
}

int main(int argc, char **argv) {
	int rank, size;
	double seconds[BATCHES];
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (size != 2) {
		fprintf(stderr, "started with %d ranks, not 2\n", size);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
	for (int i = 0; i < WARM_UP; i++)
		time_batch(rank);
	for (int i = 0; i < BATCHES; i++)
		seconds[i] = time_batch(rank);
	qsort(seconds, BATCHES, sizeof *seconds, ascending);
	if (rank == 0)
		printf("%g\n", seconds[BATCHES / 2]);
	return MPI_Finalize();
}
