/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_THRESHOLD_H
#define DESPINA_ACLNNOP_THRESHOLD_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `F.threshold`. */
aclnnStatus aclnnThresholdGetWorkspaceSize(
    const aclTensor *self,
    const aclScalar *limit,
    const aclScalar *value,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnThreshold(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* aclnnThreshold, in place. */
aclnnStatus aclnnInplaceThresholdGetWorkspaceSize(
    aclTensor *selfRef,
    const aclScalar *limit,
    const aclScalar *value,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnInplaceThreshold(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
