/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_GEGLU_H
#define DESPINA_ACLNNOP_GEGLU_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The GELU of one half of `dim`, times the other half; and that GELU. `approximate` is 0 for tanh and 1 for the error function. */
aclnnStatus aclnnGeGluV3GetWorkspaceSize(
    const aclTensor *self,
    int64_t dim,
    int64_t approximate,
    bool activateLeft,
    aclTensor *out,
    aclTensor *outGelu,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnGeGluV3(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
