/* Single operators by name are not supported: these let programs build, and always fail.
 * The operators under aclnnop/ do run. */
#ifndef DESPINA_ACL_OP_H
#define DESPINA_ACL_OP_H

#include "acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct aclopAttr aclopAttr;
typedef struct aclopHandle aclopHandle;

typedef enum aclopEngineType {
    ACL_ENGINE_SYS = 0,
    ACL_ENGINE_AICORE = 1,
    ACL_ENGINE_VECTOR = 2
} aclopEngineType;

aclError aclopSetModelDir(const char *modelDir);
aclError aclopLoad(const void *model, size_t modelSize);

aclopAttr *aclopCreateAttr(void);
void aclopDestroyAttr(const aclopAttr *attr);
aclError aclopSetAttrBool(aclopAttr *attr, const char *name, uint8_t value);
aclError aclopSetAttrInt(aclopAttr *attr, const char *name, int64_t value);
aclError aclopSetAttrFloat(aclopAttr *attr, const char *name, float value);
aclError aclopSetAttrString(aclopAttr *attr, const char *name, const char *value);
aclError aclopSetAttrDataType(aclopAttr *attr, const char *name, aclDataType value);
aclError aclopSetAttrListBool(aclopAttr *attr, const char *name, int count, const uint8_t *values);
aclError aclopSetAttrListInt(aclopAttr *attr, const char *name, int count, const int64_t *values);
aclError aclopSetAttrListFloat(aclopAttr *attr, const char *name, int count, const float *values);
aclError aclopSetAttrListString(aclopAttr *attr, const char *name, int count, const char **values);
aclError aclopSetAttrListListInt(aclopAttr *attr, const char *name, int lists, const int *counts,
                                 const int64_t *const values[]);

aclError aclopExecute(const char *opType, int numInputs, const aclTensorDesc *const inputDesc[],
                      const aclDataBuffer *const inputs[], int numOutputs,
                      const aclTensorDesc *const outputDesc[], aclDataBuffer *const outputs[],
                      const aclopAttr *attr, aclrtStream stream);
aclError aclopExecuteV2(const char *opType, int numInputs, aclTensorDesc *inputDesc[],
                        aclDataBuffer *inputs[], int numOutputs, aclTensorDesc *outputDesc[],
                        aclDataBuffer *outputs[], aclopAttr *attr, aclrtStream stream);
aclError aclopCreateHandle(const char *opType, int numInputs,
                           const aclTensorDesc *const inputDesc[], int numOutputs,
                           const aclTensorDesc *const outputDesc[], const aclopAttr *attr,
                           aclopHandle **handle);
void aclopDestroyHandle(aclopHandle *handle);
aclError aclopExecWithHandle(aclopHandle *handle, int numInputs, const aclDataBuffer *const inputs[],
                             int numOutputs, aclDataBuffer *const outputs[], aclrtStream stream);
aclError aclopCast(const aclTensorDesc *srcDesc, const aclDataBuffer *srcBuffer,
                   const aclTensorDesc *dstDesc, aclDataBuffer *dstBuffer, uint8_t truncate,
                   aclrtStream stream);

#ifdef __cplusplus
}
#endif
#endif
