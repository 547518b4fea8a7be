/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_SILENT_CHECK_V2_H
#define DESPINA_ACLNNOP_SILENT_CHECK_V2_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Checks `val`, a gradient's largest square, against its moving average. `result` is 0, 1 for an error or 2 for a warning. */
aclnnStatus aclnnSilentCheckV2GetWorkspaceSize(
    const aclTensor *val,
    const aclTensor *max,
    aclTensor *avgRef,
    aclTensor *inputGradRef,
    aclTensor *stepRef,
    const aclIntArray *dstSize,
    const aclIntArray *dstStride,
    const aclIntArray *dstOffset,
    float cThreshL1,
    float cThreshL2,
    float beta1,
    int npuAsdDetect,
    aclTensor *result,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnSilentCheckV2(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
