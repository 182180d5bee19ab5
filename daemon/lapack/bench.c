/* Times dgesv_ or dposv_ as any program would call them: bench gesv|posv|posv-upper ORDER [CALLS]
 *
 * It prints the milliseconds of the first call, the mean of the later ones, and the backward error
 * of the last answer in roundoffs. Run it with and without the library preloaded. */

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void dgesv_(int *n, int *nrhs, double *a, int *lda, int *ipiv, double *b, int *ldb, int *info);
void dposv_(char *uplo, int *n, int *nrhs, double *a, int *lda, double *b, int *ldb, int *info, size_t);

static int n, is_positive;

/* Uniform in [-0.5, 0.5). A symmetric matrix of such entries has eigenvalues under 0.6 sqrt n in size. */
static inline double entry(uint64_t row, uint64_t column) {
    uint64_t bits = is_positive && row < column ? row * n + column : column * n + row;
    bits = (bits + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (int64_t)(bits >> 11) * 0x1p-53 - 0.5 + (is_positive && row == column ? sqrt(n) : 0);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e3 * time.tv_sec + 1e-6 * time.tv_nsec;
}

static double backward_error(const double *x) {
    double residual = 0, norm = 0, largest = 0;
#pragma omp parallel for reduction(max : residual, norm, largest) if (n > 1000)
    for (int row = 0; row < n; row++) {
        double rest = 1, sum = 0;
        for (int column = 0; column < n; column++) {
            rest -= entry(row, column) * x[column];
            sum += fabs(entry(row, column));
        }
        residual = isnan(rest) ? INFINITY : fmax(residual, fabs(rest));
        norm = fmax(norm, sum);
        largest = fmax(largest, fabs(x[row]));
    }
    return residual / (norm * largest * 0x1p-53);
}

int main(int count, char **words) {
    if (count < 3) return fputs("usage: bench gesv|posv|posv-upper ORDER [CALLS]\n", stderr), 2;
    is_positive = strcmp(words[1], "gesv") != 0;
    char uplo = strcmp(words[1], "posv") ? 'U' : 'L';
    n = atoi(words[2]);
    int calls = count > 3 ? atoi(words[3]) : 1, one = 1, info = 0, *pivots = malloc(n * sizeof(int));
    double *a = malloc(sizeof(double) * n * n), *x = malloc(sizeof(double) * n), first = 0, later = 0;
    for (int call = 0; call < calls && info == 0; call++) {
#pragma omp parallel for if (n > 1000)
        for (int column = 0; column < n; column++) {
            for (int row = 0; row < n; row++) a[(size_t)column * n + row] = entry(row, column);
            x[column] = 1;
        }
        double start = now();
        if (is_positive) dposv_(&uplo, &n, &one, a, &n, x, &n, &info, 1);
        else dgesv_(&n, &one, a, &n, pivots, x, &n, &info);
        *(call ? &later : &first) += now() - start;
    }
    if (info) return fprintf(stderr, "info is %d\n", info), 1;
    printf("%.5g %.5g %.1f\n", first, calls > 1 ? later / (calls - 1) : NAN, backward_error(x));
}
