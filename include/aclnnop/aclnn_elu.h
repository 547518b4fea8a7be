/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_ELU_H
#define DESPINA_ACLNNOP_ELU_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `scale * x` above zero, and `scale * alpha * expm1(inputScale * x)` below. */
aclnnStatus aclnnEluGetWorkspaceSize(
    const aclTensor *self,
    const aclScalar *alpha,
    const aclScalar *scale,
    const aclScalar *inputScale,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnElu(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnElu, in place. */
aclnnStatus aclnnInplaceEluGetWorkspaceSize(
    aclTensor *selfRef,
    const aclScalar *alpha,
    const aclScalar *scale,
    const aclScalar *inputScale,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplaceElu(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
