! MPI through both of Fortran's modules.
subroutine with_old_module(values)
  use mpi
  real(8) :: values(100)
  integer :: error
  call MPI_Allreduce(MPI_IN_PLACE, values, 100, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
end subroutine

program bindings
  use mpi_f08
  real(8) :: values(100) = 1
  integer :: rank
  call MPI_Init()
  call MPI_Pcontrol(1)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call with_old_module(values)
  if (rank == 0) call MPI_Send(values, 10, MPI_DOUBLE_PRECISION, 1, 0, MPI_COMM_WORLD)
  if (rank == 1) call MPI_Recv(values, 100, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  call MPI_Finalize()
  if (values(100) /= 2) error stop
end program
