/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_UPSAMPLE_BILINEAR_2D_H
#define DESPINA_ACLNNOP_UPSAMPLE_BILINEAR_2D_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `F.interpolate` in the mode `bilinear`. A scale of 0 follows from the sizes. */
aclnnStatus aclnnUpsampleBilinear2dGetWorkspaceSize(
    const aclTensor *self,
    const aclIntArray *outputSize,
    bool alignCorners,
    double scalesH,
    double scalesW,
    aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnUpsampleBilinear2d(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
