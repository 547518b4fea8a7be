/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_SILENT_CHECK_H
#define DESPINA_ACLNNOP_SILENT_CHECK_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Checks `val`, a gradient's L2 norm, against limits and its last value. `sfdaRef` holds the previous value, the least and the greatest. `result` is 0, 1 for an error or 2 for a warning. */
aclnnStatus aclnnSilentCheckGetWorkspaceSize(
    const aclTensor *val,
    aclTensor *inputGradRef,
    aclTensor *sfdaRef,
    aclTensor *stepRef,
    int cMinSteps,
    float cThreshL1,
    float cCoeffL1,
    float cThreshL2,
    float cCoeffL2,
    int npuAsdDetect,
    aclTensor *result,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnSilentCheck(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
