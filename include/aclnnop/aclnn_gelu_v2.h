/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_GELU_V2_H
#define DESPINA_ACLNNOP_GELU_V2_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `F.gelu`. `approximate` is 0 for the error function and 1 for tanh. */
aclnnStatus aclnnGeluV2GetWorkspaceSize(
    const aclTensor *self,
    int64_t approximate,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnGeluV2(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
