/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_SLICE_H
#define DESPINA_ACLNNOP_SLICE_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `self[start:end:step]` along `dim`. */
aclnnStatus aclnnSliceGetWorkspaceSize(
    const aclTensor *self,
    int64_t dim,
    int64_t start,
    int64_t end,
    int64_t step,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnSlice(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
