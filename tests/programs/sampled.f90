! A table that every rank builds in full, and work that scales.
module physics
  use mpi_f08
contains
  subroutine build_table(seconds)
    real(8) :: seconds, start, x
    volatile :: x
    start = MPI_Wtime()
    do while (MPI_Wtime() - start < seconds)
      do i = 1, 10000
        x = sin(real(i, 8))
      end do
    end do
  end subroutine
end module

subroutine advance(seconds)
  use mpi_f08
  real(8) :: seconds, start
  start = MPI_Wtime()
  do while (MPI_Wtime() - start < seconds)
  end do
end subroutine

program sampled
  use physics
  integer :: ranks
  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call build_table(0.4d0)
  call advance(0.6d0 / ranks)
  call MPI_Finalize()
end program
