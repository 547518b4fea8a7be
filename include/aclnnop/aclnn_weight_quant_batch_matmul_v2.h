/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_WEIGHT_QUANT_BATCH_MATMUL_V2_H
#define DESPINA_ACLNNOP_WEIGHT_QUANT_BATCH_MATMUL_V2_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `x @ ((weight + antiquantOffset) * antiquantScale) + bias`, with `int8` or `int4` weights. The scales are for all, for each column, or for each column in each group of rows. */
aclnnStatus aclnnWeightQuantBatchMatmulV2GetWorkspaceSize(
    const aclTensor *x,
    const aclTensor *weight,
    const aclTensor *antiquantScale,
    const aclTensor *antiquantOffset, /* may be NULL */
    const aclTensor *quantScale, /* not supported: must be NULL */
    const aclTensor *quantOffset, /* not supported: must be NULL */
    const aclTensor *bias, /* may be NULL */
    int antiquantGroupSize,
    aclTensor *y,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnWeightQuantBatchMatmulV2(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
