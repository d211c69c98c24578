// The plain way to map a cluster is one launch of this for each pair:
// 21 sizes up to 1 MiB, 10 times each, with an empty reply.
#include <mpi.h>
#include <stdio.h>

enum { largest = 1 << 20, repetitions = 10 };
static char buffer[largest];

int main(int argc, char **argv) {
	int rank;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int bytes = 1; bytes <= largest; bytes *= 2) {
		double start = MPI_Wtime();
		for (int i = 0; i < repetitions; i++) {
			if (rank == 0) {
				MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
				MPI_Recv(buffer, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
			} else {
				MPI_Recv(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
				MPI_Send(buffer, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
			}
		}
		if (rank == 0)
			printf("%d %g\n", bytes, (MPI_Wtime() - start) / repetitions);
	}
	return MPI_Finalize();
}
