// Prints the nanoseconds of one MPI_Barrier, over a trial of as many milliseconds as its argument says.

#include <mpi.h>

#include <cstdio>
#include <string>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const double trial_seconds = std::stod(argv[1]) / 1000;
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double timed = 0;
  long phases = 0;
  // Agreeing on whether to go on is not timed.
  for (long batch = 3, warm = 0; timed < trial_seconds; batch += batch / 4 + 1, warm = 1) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double began = MPI_Wtime();
    for (long phase = 0; phase < batch; ++phase) MPI_Barrier(MPI_COMM_WORLD);
    if (warm != 0) {
      timed += MPI_Wtime() - began;
      phases += batch;
    }
    MPI_Bcast(&timed, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  }
  if (rank == 0) std::printf("%f\n", timed * 1e9 / static_cast<double>(phases));
  MPI_Finalize();
}
