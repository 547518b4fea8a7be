/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_GATHER_V2_H
#define DESPINA_ACLNNOP_GATHER_V2_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Slices along `dim`, whose place the axes of `index` take. */
aclnnStatus aclnnGatherV2GetWorkspaceSize(
    const aclTensor *self,
    int64_t dim,
    const aclTensor *index,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnGatherV2(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
