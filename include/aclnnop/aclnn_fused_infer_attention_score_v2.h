/* Made from the operators' declarations: UPDATE_DOCS=1 cargo test -p despina-ascendcl manual */
#ifndef DESPINA_ACLNNOP_FUSED_INFER_ATTENTION_SCORE_V2_H
#define DESPINA_ACLNNOP_FUSED_INFER_ATTENTION_SCORE_V2_H

#include "../aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `F.scaled_dot_product_attention` with grouped heads. `pseShift` is added to the scaled scores, and `attenMask` hides keys where it is set. */
aclnnStatus aclnnFusedInferAttentionScoreV2GetWorkspaceSize(
    const aclTensor *query,
    const aclTensorList *key,
    const aclTensorList *value,
    const aclTensor *pseShift, /* may be NULL */
    const aclTensor *attenMask, /* may be NULL */
    const aclIntArray *actualSeqLengths, /* not supported: must be NULL */
    const aclIntArray *actualSeqLengthsKv, /* may be NULL */
    const aclTensor *deqScale1, /* not supported: must be NULL */
    const aclTensor *quantScale1, /* not supported: must be NULL */
    const aclTensor *deqScale2, /* not supported: must be NULL */
    const aclTensor *quantScale2, /* not supported: must be NULL */
    const aclTensor *quantOffset2, /* not supported: must be NULL */
    const aclTensor *antiquantScale, /* not supported: must be NULL */
    const aclTensor *antiquantOffset, /* not supported: must be NULL */
    const aclTensor *blockTable, /* not supported: must be NULL */
    const aclTensor *queryPaddingSize, /* not supported: must be NULL */
    const aclTensor *kvPaddingSize, /* not supported: must be NULL */
    const aclTensor *keyAntiquantScale, /* not supported: must be NULL */
    const aclTensor *keyAntiquantOffset, /* not supported: must be NULL */
    const aclTensor *valueAntiquantScale, /* not supported: must be NULL */
    const aclTensor *valueAntiquantOffset, /* not supported: must be NULL */
    const aclTensor *keySharedPrefix, /* not supported: must be NULL */
    const aclTensor *valueSharedPrefix, /* not supported: must be NULL */
    const aclIntArray *actualSharedPrefixLen, /* not supported: must be NULL */
    int64_t numHeads,
    double scaleValue,
    int64_t preTokens,
    int64_t nextTokens,
    const char *inputLayout,
    int64_t numKeyValueHeads,
    int64_t sparseMode,
    int64_t innerPrecise,
    int64_t blockSize,
    int64_t antiquantMode,
    bool softmaxLseFlag,
    int64_t keyAntiquantMode,
    int64_t valueAntiquantMode,
    aclTensor *attentionOut,
    aclTensor *softmaxLse, /* may be NULL */
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus aclnnFusedInferAttentionScoreV2(
    void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
