/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_TRIANGULAR_SOLVE_H
#define DESPINA_ACLNNOP_TRIANGULAR_SOLVE_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `torch.triangular_solve`. */
aclnnStatus aclnnTriangularSolveGetWorkspaceSize(
    const aclTensor *self,
    const aclTensor *A,
    bool upper,
    bool transpose,
    bool unitriangular,
    aclTensor *xOut,
    aclTensor *mOut,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnTriangularSolve(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
