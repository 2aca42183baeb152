/* lsqcheck's line protocol for a solver in C or C++. For plain problems, write a function `solve` of
 * type lsqcheck_solver, and return lsqcheck_serve(solve) from main. For weights, an intercept and
 * the other forms, write an lsqcheck_form_solver, and return lsqcheck_serve_forms(solve). */
#ifndef LSQCHECK_H
#define LSQCHECK_H

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LSQCHECK_MAX_OUTPUTS 32

/* An array that the problem does not have is NULL. Matrices come row by row: A[i * n + j]. */
typedef struct {
    size_t m, n;           /* the number of rows, and of entries of x */
    double *A, *b;         /* m by n, and m */
    double *t;             /* --polynomial: m points, in place of A; the degree is n - 1 */
    double *weights;       /* --weights: m */
    double *ridge;         /* --ridge: one number */
    double *lower, *upper; /* --bounds: n each, perhaps infinite */
    size_t p;
    double *C, *d;              /* --equality: p by n, and p */
    int intercept, nonnegative; /* 1 under these flags */
    double *error_covariance;   /* --gls: m by m */
    double *x0;                 /* --warm-start: n */
    int64_t *clusters;          /* --covariance-type cluster: m labels */
    size_t factor_count;
    int64_t *fixed_effects; /* --fixed-effects: m by factor_count labels */
} lsqcheck_problem;

typedef struct {
    const char *key;
    double *values;
    size_t count;
} lsqcheck_output;

/* Fill in x, and the intercept if the problem has one. The rest is judged only if you set it. */
typedef struct {
    double *x; /* space for n */
    long rank;
    double rss;              /* the residual sum of squares */
    double *singular_values; /* space for min(m, n), largest first */
    double intercept;
    double *standard_errors; /* space for n */
    long degrees_of_freedom;
    size_t output_count; /* any other output is added by lsqcheck_add_output */
    lsqcheck_output outputs[LSQCHECK_MAX_OUTPUTS];
} lsqcheck_answer;

/* Each returns NULL on success, or else a one-line message that outlives the call.
 * The arrays may be overwritten. */
typedef const char *lsqcheck_solver(size_t m, size_t n, double *A, double *b,
                                    lsqcheck_answer *answer);
typedef const char *lsqcheck_form_solver(lsqcheck_problem *problem, lsqcheck_answer *answer);

static inline void lsqcheck_exit_with_error(const char *message) {
    fprintf(stderr, "lsqcheck.h: %s\n", message);
    exit(2);
}

/* Allocates `count` 8-byte numbers with every bit set. As doubles they are NaN, so an entry that
 * the solver leaves unset is detected. */
static inline void *lsqcheck_allocate(size_t count) {
    void *values = calloc(count + 1, 8);
    if (!values) lsqcheck_exit_with_error("out of memory");
    return memset(values, 0xff, count * 8);
}

/* Adds a copy of `count` values to the answer, under a `key` such as "covariance". */
static inline void lsqcheck_add_output(lsqcheck_answer *answer, const char *key,
                                       const double *values, size_t count) {
    if (answer->output_count == LSQCHECK_MAX_OUTPUTS) lsqcheck_exit_with_error("too many outputs");
    double *copy = (double *)memcpy(lsqcheck_allocate(count), values, count * sizeof(double));
    lsqcheck_output output = {key, copy, count};
    answer->outputs[answer->output_count++] = output;
}

static inline double *lsqcheck_read_doubles(size_t count) {
    double *values = (double *)lsqcheck_allocate(count);
    for (size_t i = 0; i < count; i++) {
        uint64_t bits;
        if (scanf("%16" SCNx64, &bits) != 1) lsqcheck_exit_with_error("cannot read a number");
        memcpy(&values[i], &bits, sizeof bits);
    }
    return values;
}

static inline int64_t *lsqcheck_read_integers(size_t count) {
    int64_t *values = (int64_t *)lsqcheck_allocate(count);
    for (size_t i = 0; i < count; i++)
        if (scanf("%" SCNd64, &values[i]) != 1) lsqcheck_exit_with_error("cannot read an integer");
    return values;
}

static inline void lsqcheck_write_doubles(const char *key, const double *values, size_t count) {
    printf(" %s", key);
    for (size_t i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        printf(" %016" PRIx64, bits);
    }
}

/* The readers of the two versions return 0 for a request that this header cannot represent. */
static inline int lsqcheck_read_version_1(lsqcheck_problem *problem) {
    size_t rhs_count;
    if (scanf("%zu %zu %zu", &problem->m, &problem->n, &rhs_count) != 3 || rhs_count) return 0;
    problem->A = lsqcheck_read_doubles(problem->m * problem->n);
    problem->b = lsqcheck_read_doubles(problem->m);
    return 1;
}

/* Returns the field of `problem` for the float64 array `name`, or NULL if there is none. */
static inline double **lsqcheck_find_array(lsqcheck_problem *problem, const char *name) {
    const char *names[] = {"A",     "b", "t", "weights",          "ridge", "lower",
                           "upper", "C", "d", "error_covariance", "x0"};
    double **fields[] = {&problem->A,     &problem->b,     &problem->t,     &problem->weights,
                         &problem->ridge, &problem->lower, &problem->upper, &problem->C,
                         &problem->d,     &problem->error_covariance,       &problem->x0};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(name, names[i]) == 0) return fields[i];
    return NULL;
}

static inline int lsqcheck_read_version_2(lsqcheck_problem *problem) {
    char name[32], type[32], shape[64];
    if (scanf("%63s", shape) != 1 || strchr(shape, 'x')) return 0;
    problem->n = strtoul(shape, NULL, 10);
    while (scanf("%*1[ ]%31s %31s %63s", name, type, shape) == 3) {
        size_t row_count = 1, column_count = 1;
        sscanf(shape, "%zux%zu", &row_count, &column_count);
        double **array = lsqcheck_find_array(problem, name);
        if (array) {
            *array = lsqcheck_read_doubles(row_count * column_count);
            if (array == &problem->b) problem->m = row_count;
            if (array == &problem->d) problem->p = row_count;
        } else if (strcmp(name, "clusters") == 0) {
            problem->clusters = lsqcheck_read_integers(row_count);
        } else if (strcmp(name, "fixed_effects") == 0) {
            problem->fixed_effects = lsqcheck_read_integers(row_count * column_count);
            problem->factor_count = column_count;
        } else if (strcmp(type, "bool") == 0 || strcmp(name, "degree") == 0) {
            problem->intercept |= strcmp(name, "intercept") == 0;
            problem->nonnegative |= strcmp(name, "nonnegative") == 0;
            free(lsqcheck_read_integers(1));
        } else {
            return 0;
        }
    }
    return 1;
}

static inline void lsqcheck_free_problem(lsqcheck_problem *problem) {
    void *arrays[] = {problem->A,     problem->b,        problem->t,
                      problem->weights, problem->ridge,  problem->lower,
                      problem->upper, problem->C,        problem->d,
                      problem->x0,    problem->clusters, problem->fixed_effects,
                      problem->error_covariance};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
}

/* Calls whichever solver is not NULL, and writes the reply after its `prefix`. */
static inline void lsqcheck_answer_request(lsqcheck_solver *solve, lsqcheck_form_solver *solve_form,
                                           const char *prefix, lsqcheck_problem *problem) {
    size_t m = problem->m, n = problem->n, min_size = m < n ? m : n;
    double *x = (double *)lsqcheck_allocate(n), *errors = (double *)lsqcheck_allocate(n);
    double *singular_values = (double *)lsqcheck_allocate(min_size);
    singular_values[0] = errors[0] = -1; /* Here, -1 marks an output as unset. */
    lsqcheck_answer answer = {x, -1, -1, singular_values, 0, errors, -1, 0, {{NULL, NULL, 0}}};
    const char *error =
        solve ? solve(m, n, problem->A, problem->b, &answer) : solve_form(problem, &answer);
    printf("%s", prefix);
    if (error) {
        printf(" error %s", error);
    } else {
        lsqcheck_write_doubles("ok", answer.x, n);
        if (problem->intercept) lsqcheck_write_doubles("intercept", &answer.intercept, 1);
        if (answer.rank != -1) printf(" rank %ld", answer.rank);
        if (answer.degrees_of_freedom != -1)
            printf(" degrees_of_freedom %ld", answer.degrees_of_freedom);
        if (answer.rss != -1) lsqcheck_write_doubles("rss", &answer.rss, 1);
        if (answer.singular_values[0] != -1)
            lsqcheck_write_doubles("singular_values", answer.singular_values, min_size);
        if (answer.standard_errors[0] != -1)
            lsqcheck_write_doubles("standard_errors", answer.standard_errors, n);
    }
    for (size_t i = 0; i < answer.output_count; i++) {
        lsqcheck_output output = answer.outputs[i];
        if (!error) lsqcheck_write_doubles(output.key, output.values, output.count);
        free(output.values);
    }
    free(x), free(singular_values), free(errors);
}

/* Answers requests until the input ends. It reads token by token, so a line may have any length. */
static inline int lsqcheck_serve_requests(lsqcheck_solver *solve,
                                          lsqcheck_form_solver *solve_form) {
    char id[32], dtype[32], prefix[64];
    int version, token_count;
#ifdef __cplusplus
    puts("lsqcheck/1 0 language c++");
#else
    puts("lsqcheck/1 0 language c");
#endif
    while ((token_count = scanf(" lsqcheck/%d %31s %31s %*s", &version, id, dtype)) == 3) {
        if (version != 1 && version != 2) lsqcheck_exit_with_error("unknown protocol version");
        if (version == 2 && solve) lsqcheck_exit_with_error("the forms need lsqcheck_serve_forms");
        lsqcheck_problem problem;
        memset(&problem, 0, sizeof problem);
        snprintf(prefix, sizeof prefix, "lsqcheck/%d %s", version, id);
        if (strcmp(dtype, "float64") == 0 &&
            (version == 1 ? lsqcheck_read_version_1(&problem) : lsqcheck_read_version_2(&problem)))
            lsqcheck_answer_request(solve, solve_form, prefix, &problem);
        else
            printf("%s unsupported only one float64 problem with a vector b", prefix);
        lsqcheck_free_problem(&problem);
        for (int c = 0; c != '\n' && c != EOF;) c = getchar();
        putchar('\n');
        fflush(stdout);
    }
    if (token_count != EOF) lsqcheck_exit_with_error("not a request");
    return 0;
}

static inline int lsqcheck_serve(lsqcheck_solver *solve) {
    return lsqcheck_serve_requests(solve, NULL);
}

static inline int lsqcheck_serve_forms(lsqcheck_form_solver *solve) {
    return lsqcheck_serve_requests(NULL, solve);
}

#endif
