/* The sample solver of docs/other-languages.md: modified Gram-Schmidt.
 * A is m by n, row by row. It destroys A and b, and returns nonzero if it fails. */
#include <stdlib.h>

int fit(int m, int n, double *A, double *b, double *x) {
    double *R = malloc(sizeof(double) * n * n);
    if (!R) return 1;
    for (int k = 0; k < n; k++) {
        double squared_norm = 0;
        for (int i = 0; i < m; i++) squared_norm += A[i * n + k] * A[i * n + k];
        if (squared_norm == 0) {
            free(R);
            return 1;
        }
        for (int j = k + 1; j < n; j++) {
            double dot = 0;
            for (int i = 0; i < m; i++) dot += A[i * n + k] * A[i * n + j];
            R[k * n + j] = dot / squared_norm;
            for (int i = 0; i < m; i++) A[i * n + j] -= R[k * n + j] * A[i * n + k];
        }
        double dot = 0;
        for (int i = 0; i < m; i++) dot += A[i * n + k] * b[i];
        x[k] = dot / squared_norm;
        for (int i = 0; i < m; i++) b[i] -= x[k] * A[i * n + k];
    }
    for (int k = n - 1; k >= 0; k--)
        for (int j = k + 1; j < n; j++) x[k] -= R[k * n + j] * x[j];
    free(R);
    return 0;
}
