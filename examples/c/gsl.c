/* GSL's gsl_multifit_linear and, with weights, gsl_multifit_wlinear. */
#include <gsl/gsl_errno.h>
#include <gsl/gsl_multifit.h>
#include <gsl/gsl_version.h>

#include "lsqcheck.h"

static const char *first_error;

/* Replaces the handler that aborts. gsl_set_error_handler_off is not enough, because
 * gsl_multifit_linear returns success even when its SVD has failed. */
static void record_error(const char *reason, const char *file, int line, int code) {
    (void)file, (void)line, (void)code;
    if (!first_error) first_error = reason;
}

static const char *solve(lsqcheck_problem *problem, lsqcheck_answer *answer) {
    if (!problem->A || problem->intercept || problem->ridge || problem->nonnegative ||
        problem->lower || problem->C || problem->fixed_effects || problem->error_covariance)
        return "of the forms, this adapter takes only --weights";
    printf("lsqcheck/1 0 function gsl_multifit_%s\n", problem->weights ? "wlinear" : "linear");
    size_t m = problem->m, n = problem->n;
    first_error = NULL;
    gsl_matrix_view X = gsl_matrix_view_array(problem->A, m, n);
    gsl_vector_view y = gsl_vector_view_array(problem->b, m);
    gsl_vector_view w = gsl_vector_view_array(problem->weights, m);
    gsl_vector_view c = gsl_vector_view_array(answer->x, n);
    gsl_matrix *cov = gsl_matrix_alloc(n, n);
    gsl_multifit_linear_workspace *work = gsl_multifit_linear_alloc(m, n);
    if (cov && work) {
        double *rss = &answer->rss;
        int status =
            problem->weights
                ? gsl_multifit_wlinear(&X.matrix, &w.vector, &y.vector, &c.vector, cov, rss, work)
                : gsl_multifit_linear(&X.matrix, &y.vector, &c.vector, cov, rss, work);
        if (status && !first_error) first_error = gsl_strerror(status);
        /* The workspace's singular values are those of A after scaling, so they are not sent. */
        if (!first_error) answer->rank = (long)gsl_multifit_linear_rank(GSL_DBL_EPSILON, work);
    }
    gsl_multifit_linear_free(work);
    gsl_matrix_free(cov);
    return first_error;
}

int main(void) {
    gsl_set_error_handler(record_error);
    printf("lsqcheck/1 0 library GSL %s\n", gsl_version);
    return lsqcheck_serve_forms(solve);
}
