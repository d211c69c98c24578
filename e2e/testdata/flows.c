// Starts the flows of its arguments, FROM_RANK TO_RANK BYTES each, at one moment, and prints when each has arrived.
// All ranks must be on one kernel, since they read one clock.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MOST = 256, NAP_MICROSECONDS = 500 };

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
	int rank, ranks, flows = (argc - 1) / 3;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (flows > MOST)
		MPI_Abort(MPI_COMM_WORLD, 1);

	// The connections are made before the clock starts.
	char byte = 0, got;
	for (int step = 1; step < ranks; step++)
		MPI_Sendrecv(&byte, 1, MPI_CHAR, (rank + step) % ranks, 0, &got, 1, MPI_CHAR, (rank + ranks - step) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

	// A flow's receive is request 2i, and its send the next.
	MPI_Request requests[2 * MOST];
	for (int i = 0; i < flows; i++) {
		int from = atoi(argv[1 + 3 * i]), to = atoi(argv[2 + 3 * i]), bytes = atoi(argv[3 + 3 * i]);
		requests[2 * i] = requests[2 * i + 1] = MPI_REQUEST_NULL;
		if (rank == to)
			MPI_Irecv(malloc(bytes), bytes, MPI_CHAR, from, 1 + i, MPI_COMM_WORLD, &requests[2 * i]);
	}
	double start = now() + 0.2, took[MOST] = {0}, all[MOST];
	MPI_Bcast(&start, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
	while (now() < start)
		usleep(NAP_MICROSECONDS);
	for (int i = 0; i < flows; i++) {
		int from = atoi(argv[1 + 3 * i]), to = atoi(argv[2 + 3 * i]), bytes = atoi(argv[3 + 3 * i]);
		if (rank == from)
			MPI_Isend(calloc(bytes, 1), bytes, MPI_CHAR, to, 1 + i, MPI_COMM_WORLD, &requests[2 * i + 1]);
	}

	// The ranks nap, since they share a few cores with the kernel that moves their bytes.
	for (int ended = 0, which[2 * MOST]; ended != MPI_UNDEFINED; usleep(NAP_MICROSECONDS)) {
		MPI_Testsome(2 * flows, requests, &ended, which, MPI_STATUSES_IGNORE);
		for (int k = 0; ended != MPI_UNDEFINED && k < ended; k++)
			if (which[k] % 2 == 0)
				took[which[k] / 2] = now() - start;
	}
	MPI_Request barrier;
	MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
	for (int passed = 0; !passed; usleep(NAP_MICROSECONDS))
		MPI_Test(&barrier, &passed, MPI_STATUS_IGNORE);

	MPI_Reduce(took, all, flows, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
	for (int i = 0; rank == 0 && i < flows; i++)
		printf("%.6f\n", all[i]);
	return MPI_Finalize();
}
