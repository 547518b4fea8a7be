/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_MAX_POOL2D_WITH_INDICES_H
#define DESPINA_ACLNNOP_MAX_POOL2D_WITH_INDICES_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `F.max_pool2d_with_indices`. */
aclnnStatus aclnnMaxPool2dWithIndicesGetWorkspaceSize(
    const aclTensor *self,
    const aclIntArray *kernelSize,
    const aclIntArray *stride,
    const aclIntArray *padding,
    const aclIntArray *dilation,
    bool ceilMode,
    aclTensor *out,
    aclTensor *indices,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnMaxPool2dWithIndices(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

/* `F.max_pool2d`, and an `int8` mask `[N, C, kH * kW, (ceil(outH * outW / 16) + 1) * 32]`. Its layout is Despina's own: a 1 at `[n, c, tap, window]` marks the largest element. */
aclnnStatus aclnnMaxPool2dWithMaskGetWorkspaceSize(
    const aclTensor *self,
    const aclIntArray *kernelSize,
    const aclIntArray *stride,
    const aclIntArray *padding,
    const aclIntArray *dilation,
    bool ceilMode,
    aclTensor *out,
    aclTensor *indices,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnMaxPool2dWithMask(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
