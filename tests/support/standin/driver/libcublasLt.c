// A stand-in for cuBLASLt's logger.
#include <stdatomic.h>
#include <stdio.h>

static void (*_Atomic callback)(int, const char *, const char *);
static atomic_int mask;

int cublasLtLoggerSetCallback(void (*given)(int, const char *, const char *)) { return callback = given, 0; }
int cublasLtLoggerSetFile(void *file) { return file != NULL; }
int cublasLtLoggerSetMask(int given) { return mask = given, 0; }
int standin_is_logging(void) { return mask; }

void standin_log_matmul(int rows, int features, int depth) {
    char line[256];
    if (!mask) return;
    snprintf(line, sizeof line,
             "Adesc=[type=R_16BF rows=%d cols=%d] Bdesc=[type=R_16BF rows=%d cols=%d] "
             "Ddesc=[type=R_16BF rows=%d cols=%d] computeDesc=[transa=OP_T] algo=[tile=MATMUL_TILE_64x8]",
             depth, features, depth, rows, features, rows);
    callback(2, "cublasLtMatmul", line);
}
