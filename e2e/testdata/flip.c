/* An MPI library that flips one bit in every message of SIZE bytes that HOST
 * receives. All else comes from the real library, which this one links to. */
#include <mpi.h>
#include <string.h>
#include <unistd.h>

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int source, int tag,
             MPI_Comm comm, MPI_Status *status) {
	int code = PMPI_Recv(buffer, count, type, source, tag, comm, status);
	char host[256];
	if (count == SIZE && gethostname(host, sizeof host) == 0 && strcmp(host, HOST) == 0)
		((char *)buffer)[SIZE / 2] ^= 1;
	return code;
}

#ifdef COUNT
/* Likewise in every sum of COUNT elements. */
int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
	int code = PMPI_Allreduce(in, out, count, type, op, comm);
	char host[256];
	if (count == COUNT && op == MPI_SUM && gethostname(host, sizeof host) == 0 && strcmp(host, HOST) == 0)
		((char *)out)[4 * (COUNT - 1)] ^= 1;
	return code;
}
#endif
