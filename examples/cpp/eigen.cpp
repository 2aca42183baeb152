// Eigen's dense least-squares solvers. Usage: eigen colpiv|cod|svd
#include <Eigen/QR>
#include <Eigen/SVD>
#include <map>
#include <string>

#include "../c/lsqcheck.h"

using Eigen::Map;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using RowMajorMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

static std::string method;
static const std::map<std::string, const char *> class_names = {
    {"colpiv", "ColPivHouseholderQR"},
    {"cod", "CompleteOrthogonalDecomposition"},
    {"svd", "BDCSVD"},
};

template <typename Decomposition>
static const char *solve_with(const Decomposition &solver, const VectorXd &b,
                              lsqcheck_answer *answer) {
    if (solver.info() != Eigen::Success) return "info() is not Success";
    Map<VectorXd>(answer->x, solver.cols()) = solver.solve(b);
    answer->rank = solver.rank();
    return nullptr;
}

static const char *solve(size_t m, size_t n, double *rows, double *rhs, lsqcheck_answer *answer) {
    const MatrixXd A = Map<RowMajorMatrix>(rows, m, n);
    const VectorXd b = Map<VectorXd>(rhs, m);
    if (method == "colpiv") return solve_with(A.colPivHouseholderQr(), b, answer);
    if (method == "cod") return solve_with(A.completeOrthogonalDecomposition(), b, answer);
    const auto svd = A.bdcSvd(Eigen::ComputeThinU | Eigen::ComputeThinV);
    Map<VectorXd>(answer->singular_values, std::min(m, n)) = svd.singularValues();
    return solve_with(svd, b, answer);
}

int main(int argc, char **argv) {
    method = argc == 2 ? argv[1] : "";
#ifdef EIGEN_PATCH_VERSION  // From 5.0 on, the "world" stays at 3 and is no part of the version.
    const int version[] = {EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION, EIGEN_PATCH_VERSION};
#else
    const int version[] = {EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION};
#endif
    printf("lsqcheck/1 0 library Eigen %d.%d.%d\n", version[0], version[1], version[2]);
    if (!class_names.count(method)) {
        fputs("usage: eigen colpiv|cod|svd\n", stderr);
        return 2;
    }
    printf("lsqcheck/1 0 function Eigen::%s\n", class_names.at(method));
    return lsqcheck_serve(solve);
}
