/* Rowband's checked solve. Link with -lrowband_lapack.
 *
 * The same library has ?gesv_, ?getrf_, ?posv_, ?potrf_, dsgesv_, zcgesv_, dsposv_ and zcposv_, with
 * 32-bit integers. LAPACK's own headers declare those. */

#ifndef ROWBAND_H
#define ROWBAND_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The type of the entries. A complex one is its real part and then its imaginary part. */
enum { ROWBAND_F32 = 0, ROWBAND_F64 = 1, ROWBAND_COMPLEX64 = 2, ROWBAND_COMPLEX128 = 3 };

/* How a solve ended. These are also the exit codes of the command `rowband`. */
enum {
    ROWBAND_OK = 0,
    ROWBAND_FAILED = 1,         /* no memory, no device, or a lost daemon */
    ROWBAND_BAD_INPUT = 2,      /* a wrong argument, or an entry that is not finite */
    ROWBAND_SINGULAR = 3,
    ROWBAND_ILL_CONDITIONED = 4 /* X is written, but may have no correct digit */
};

/* The figures are NaN if there is no X. */
typedef struct rowband_report {
    double backward_error;
    double rcond;       /* an estimate of 1 / the condition number */
    double error_bound; /* an estimated bound on the relative error of each column of X */
    char message[256];  /* why there is no X, or a warning about it, or else empty */
} rowband_report;

/* Solves A X = B, refines X and checks it, and returns how that ended.
 *
 * A is n x n, and B and X are n x nrhs. All are column-major, with the leading dimensions lda, ldb
 * and ldx. Only X is written, and only with ROWBAND_OK or ROWBAND_ILL_CONDITIONED. It may be B
 * itself. `report` may be NULL. */
int rowband_solve(int type, int64_t n, int64_t nrhs, const void *a, int64_t lda, const void *b,
                  int64_t ldb, void *x, int64_t ldx, rowband_report *report);

#ifdef __cplusplus
}
#endif

#endif
