/* Stands in for mpi.h where an MPI is installed without it. It has the little that the interposer
   uses of two binary interfaces: Open MPI's, and the one that MPICH shares with its derivatives. */

#ifdef OPEN_MPI
typedef void *mpi_handle;
typedef struct { int MPI_SOURCE, MPI_TAG, MPI_ERROR, cancelled; size_t bytes; } MPI_Status;
enum { MPI_PROC_NULL = -2, MPI_CART = 1, MPI_GRAPH = 2, MPI_ERR_OTHER = 16 };
#define MPI_IN_PLACE ((void *)1)
#define MPI_STATUS_IGNORE ((MPI_Status *)0)
#define OMPI_PREDEFINED_GLOBAL /* see library.h */
#define HANDLE(in_open_mpi, in_mpich) OMPI_PREDEFINED_GLOBAL(mpi_handle, in_open_mpi)
#else
typedef int mpi_handle, MPIX_Stream;
typedef struct { int count[2], MPI_SOURCE, MPI_TAG, MPI_ERROR; } MPI_Status;
enum { MPI_PROC_NULL = -1, MPI_CART = 2, MPI_GRAPH = 1, MPI_ERR_OTHER = 15 };
#define MPI_IN_PLACE ((void *)-1)
#define MPI_STATUS_IGNORE ((MPI_Status *)1)
#define MPIX_STREAM_NULL 0x3c000000
#define HANDLE(in_open_mpi, in_mpich) in_mpich
#endif

typedef mpi_handle MPI_Comm, MPI_Datatype, MPI_Group, MPI_Request;
typedef void *MPI_File;
typedef int64_t MPI_Count;
enum { MPI_SUCCESS = 0, MPI_DIST_GRAPH = 3, MPI_THREAD_MULTIPLE = 3, MPI_UNDEFINED = -32766 };
#define MPI_STATUSES_IGNORE MPI_STATUS_IGNORE
#define MPI_BYTE HANDLE(ompi_mpi_byte, 0x4c00010d)
#define MPI_COMM_NULL HANDLE(ompi_mpi_comm_null, 0x04000000)
#define MPI_COMM_SELF HANDLE(ompi_mpi_comm_self, 0x44000001)
#define MPI_COMM_WORLD HANDLE(ompi_mpi_comm_world, 0x44000000)
#define MPI_REQUEST_NULL HANDLE(ompi_request_null, 0x2c000000)

int PMPI_Barrier(MPI_Comm);
int PMPI_Cart_shift(MPI_Comm, int, int, int *, int *);
int PMPI_Cartdim_get(MPI_Comm, int *);
int PMPI_Comm_dup(MPI_Comm, MPI_Comm *);
int PMPI_Comm_free(MPI_Comm *);
int PMPI_Comm_group(MPI_Comm, MPI_Group *);
int PMPI_Comm_rank(MPI_Comm, int *);
int PMPI_Comm_remote_group(MPI_Comm, MPI_Group *);
int PMPI_Comm_size(MPI_Comm, int *);
int PMPI_Comm_test_inter(MPI_Comm, int *);
int PMPI_Dist_graph_neighbors(MPI_Comm, int, int *, int *, int, int *, int *);
int PMPI_Dist_graph_neighbors_count(MPI_Comm, int *, int *, int *);
int PMPI_Get_elements_x(const MPI_Status *, MPI_Datatype, MPI_Count *);
int PMPI_Graph_neighbors(MPI_Comm, int, int, int *);
int PMPI_Graph_neighbors_count(MPI_Comm, int, int *);
int PMPI_Group_free(MPI_Group *);
int PMPI_Group_incl(MPI_Group, int, const int *, MPI_Group *);
int PMPI_Group_size(MPI_Group, int *);
int PMPI_Group_translate_ranks(MPI_Group, int, const int *, MPI_Group, int *);
int PMPI_Group_rank(MPI_Group, int *);
int PMPI_Query_thread(int *);
int PMPI_Test_cancelled(const MPI_Status *, int *);
int PMPI_Topo_test(MPI_Comm, int *);
int PMPI_Type_size_x(MPI_Datatype, MPI_Count *);
