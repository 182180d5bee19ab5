/* A program that the library is a guest in. Its argument names what it does, and it asserts the rest. */

#define _GNU_SOURCE
#include <assert.h>
#include <complex.h>
#include <dirent.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef INTEGER
#define INTEGER int
#endif

void dgesv_(INTEGER *n, INTEGER *nrhs, double *a, INTEGER *lda, INTEGER *ipiv, double *b, INTEGER *ldb,
            INTEGER *info);

void xerbla_(const char *name, int *place, size_t length) { printf("%.*s%d\n", (int)length, name, *place); }

/* Row i has `scale` times n in column n - 1 - i, and ones elsewhere. The answer is all ones. */
void solve(INTEGER n, double scale) {
    double *a = malloc(sizeof(double) * n * n), *x = malloc(sizeof(double) * n);
    INTEGER one = 1, info = -1, *pivots = memset(malloc(sizeof n * n), -1, sizeof n * n);
    for (int at = 0; at < n * n; at++) a[at] = at / n + at % n == n - 1 ? scale * n : 1;
    for (int row = 0; row < n; row++) x[row] = scale * n + n - 1;
    dgesv_(&n, &one, a, &n, pivots, x, &n, &info);
    assert(info == 0 && pivots[0] == n && pivots[n - 1] == n && a[0] == scale * n);
    for (int row = 0; row < n; row++) assert(fabs(x[row] - 1) < 1e-11);
    free(a), free(x), free(pivots);
}

static int entries(const char *path) {
    int count = -2;
    DIR *folder = opendir(path);
    while (readdir(folder)) count++;
    return closedir(folder), count;
}

static void *keep_solving(void *index) {
    for (int round = 0; round < 8; round++) solve(40 + 9 * round, 2 + (size_t)index);
    return NULL;
}

static void small(void) {
    int files = entries("/proc/self/fd");
    solve(100, 2);
    assert(entries("/proc/self/task") == 1 && entries("/proc/self/fd") == files);
}

/* Threads with small stacks solve, and meanwhile the main one forks children that do. */
static void crowd(void) {
    pthread_t threads[4];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    solve(50, 2);
    for (size_t at = 0; at < 4; at++) pthread_create(&threads[at], &attributes, keep_solving, (void *)at);
    for (int child = 0, status; child < 4; child++) {
        if (fork() == 0) solve(123, 3), exit(0);
        assert(wait(&status) > 0 && status == 0);
    }
    for (int at = 0; at < 4; at++) pthread_join(threads[at], NULL);
    solve(50, 2);
}

/* A signal that the program blocks after the library has started its threads must stay pending. */
static void signals(void) {
    struct sigaction before[32], after;
    for (int number = 1; number < 32; number++) sigaction(number, NULL, &before[number]);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    solve(70, 2);
    for (int number = 1; number < 32; number++) {
        assert(sigaction(number, NULL, &after) == 0 && after.sa_handler == before[number].sa_handler);
    }
    sigset_t set, old;
    sigemptyset(&set), sigaddset(&set, SIGUSR1), sigprocmask(SIG_BLOCK, &set, &old);
    assert(!sigismember(&old, SIGINT) && entries("/proc/self/task") > 1);
    kill(getpid(), SIGUSR1);
    solve(70, 2);
    assert(sigwaitinfo(&set, NULL) == SIGUSR1);
}

static void illegal(void) {
    double a[] = {2, 4, 1, 5}, b[] = {4, 14};
    INTEGER two = 2, one = 1, pivots[2], info;
    dgesv_(&two, &one, a, &one, pivots, b, &two, &info);
    assert(info == -4 && a[1] == 4 && b[0] == 4);
}

/* Solves a system of each order that standard input names, and says when it has. */
static void listen(void) {
    for (int order; scanf("%d", &order) == 1; puts("solved"), fflush(stdout)) solve(order, 2);
}

#ifdef CHECKED
#include <rowband.h>

static void checked(void) {
    double a[] = {2, 4, NAN, 1, 5, NAN}, b[] = {4, 14, 3, 9}, x[] = {0, 0, 7, 0, 0};
    rowband_report report;
    assert(rowband_solve(ROWBAND_F64, 2, 2, a, 3, b, 2, x, 3, &report) == ROWBAND_OK);
    assert(!memcmp(x, (double[]){1, 2, 7, 1, 1}, sizeof x) && a[1] == 4 && b[1] == 14);
    assert(report.error_bound < 1e-14 && report.rcond > 0.01 && !report.message[0]);

    float complex c[] = {1, 0, I, 2}, y[] = {1 + I, 2};
    assert(rowband_solve(ROWBAND_COMPLEX64, 2, 1, c, 2, y, 2, y, 2, NULL) == ROWBAND_OK);
    assert(y[0] == 1 && y[1] == 1);

    assert(rowband_solve(ROWBAND_F64, 2, 1, (double[]){1, 2, 2, 4}, 2, b, 2, x, 2, &report) == ROWBAND_SINGULAR);
    assert(isnan(report.rcond) && report.message[0] && x[1] == 2);
    assert(rowband_solve(ROWBAND_F64, 2, 1, a, 2, b, 2, x, 2, &report) == ROWBAND_BAD_INPUT);
    assert(strstr(report.message, "NaN"));
    assert(rowband_solve(ROWBAND_F64, 2, 1, a, 1, b, 2, x, 2, NULL) == ROWBAND_BAD_INPUT);
    assert(rowband_solve(ROWBAND_F64, 2, 1, NULL, 2, b, 2, x, 2, NULL) == ROWBAND_BAD_INPUT);
    assert(rowband_solve(-1, 2, 1, a, 3, b, 2, x, 2, NULL) == ROWBAND_BAD_INPUT);
    assert(rowband_solve(ROWBAND_F32, 0, 1, NULL, 0, NULL, 0, NULL, 0, NULL) == ROWBAND_OK);
}
#endif

#define CASE(name) if (!strcmp(words[1], #name)) return name(), 0

int main(int count, char **words) {
    assert(count == 2);
    CASE(small); CASE(crowd); CASE(signals); CASE(illegal); CASE(listen);
#ifdef CHECKED
    CASE(checked);
#endif
    return 2;
}
