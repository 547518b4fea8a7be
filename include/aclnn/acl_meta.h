/* The arguments of aclnn operators, and their executors. */
#ifndef DESPINA_ACL_META_H
#define DESPINA_ACL_META_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t aclnnStatus;

#define ACLNN_SUCCESS 0
#define ACLNN_ERR_PARAM_NULLPTR 161001
#define ACLNN_ERR_PARAM_INVALID 161002

typedef struct aclOpExecutor aclOpExecutor;
typedef struct aclTensor aclTensor;
typedef struct aclScalar aclScalar;
typedef struct aclIntArray aclIntArray;
typedef struct aclFloatArray aclFloatArray;
typedef struct aclBoolArray aclBoolArray;
typedef struct aclTensorList aclTensorList;
typedef struct aclScalarList aclScalarList;

/* A function that creates copies its arguments, and gives NULL if it fails. One that destroys
 * takes NULL too. An object may be destroyed as soon as a first phase has returned. */

/* Strides and offset count elements, and none may be negative. With no strides the tensor is
 * row-major. The data must be device memory by the time of a launch. */
aclTensor *aclCreateTensor(const int64_t *viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t *stride, int64_t offset, aclFormat format,
                           const int64_t *storageDims, uint64_t storageDimsNum, void *tensorData);
aclnnStatus aclDestroyTensor(const aclTensor *tensor);

/* Each of these three gives a new list, which the caller releases with free(). */
aclnnStatus aclGetViewShape(const aclTensor *tensor, int64_t **viewDims, uint64_t *viewDimsNum);
aclnnStatus aclGetStorageShape(const aclTensor *tensor, int64_t **storageDims,
                               uint64_t *storageDimsNum);
aclnnStatus aclGetViewStrides(const aclTensor *tensor, int64_t **stridesValue,
                              uint64_t *stridesNum);
aclnnStatus aclGetViewOffset(const aclTensor *tensor, int64_t *offset);
aclnnStatus aclGetFormat(const aclTensor *tensor, aclFormat *format);
aclnnStatus aclGetDataType(const aclTensor *tensor, aclDataType *dataType);
aclnnStatus aclGetRawTensorAddr(const aclTensor *tensor, void **addr);
/* Executors that exist already keep the old address. */
aclnnStatus aclSetRawTensorAddr(aclTensor *tensor, void *addr);

aclScalar *aclCreateScalar(const void *value, aclDataType dataType);
aclnnStatus aclDestroyScalar(const aclScalar *scalar);

aclIntArray *aclCreateIntArray(const int64_t *value, uint64_t size);
aclnnStatus aclDestroyIntArray(const aclIntArray *array);
aclnnStatus aclGetIntArraySize(const aclIntArray *array, uint64_t *size);

aclFloatArray *aclCreateFloatArray(const float *value, uint64_t size);
aclnnStatus aclDestroyFloatArray(const aclFloatArray *array);
aclnnStatus aclGetFloatArraySize(const aclFloatArray *array, uint64_t *size);

aclBoolArray *aclCreateBoolArray(const bool *value, uint64_t size);
aclnnStatus aclDestroyBoolArray(const aclBoolArray *array);
aclnnStatus aclGetBoolArraySize(const aclBoolArray *array, uint64_t *size);

/* A list owns its members: destroying it destroys them. */
aclTensorList *aclCreateTensorList(const aclTensor *const *value, uint64_t size);
aclnnStatus aclDestroyTensorList(const aclTensorList *array);
aclnnStatus aclGetTensorListSize(const aclTensorList *array, uint64_t *size);

aclScalarList *aclCreateScalarList(const aclScalar *const *value, uint64_t size);
aclnnStatus aclDestroyScalarList(const aclScalarList *array);
aclnnStatus aclGetScalarListSize(const aclScalarList *array, uint64_t *size);

/* A launch uses an executor up, unless it was made repeatable. */
aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor);
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor);

/* These give a tensor of the first phase other data for later launches. The index counts inputs,
 * outputs or both, and matters only if the tensor was passed more than once. */
aclnnStatus aclSetInputTensorAddr(
    aclOpExecutor *executor, size_t index, aclTensor *tensor, void *addr);
aclnnStatus aclSetOutputTensorAddr(
    aclOpExecutor *executor, size_t index, aclTensor *tensor, void *addr);
aclnnStatus aclSetTensorAddr(
    aclOpExecutor *executor, size_t index, aclTensor *tensor, void *addr);
aclnnStatus AclSetInputTensorAddr(
    aclOpExecutor *executor, size_t index, aclTensor *tensor, void *addr);
aclnnStatus AclSetOutputTensorAddr(
    aclOpExecutor *executor, size_t index, aclTensor *tensor, void *addr);
aclnnStatus AclSetTensorAddr(
    aclOpExecutor *executor, size_t index, aclTensor *tensor, void *addr);

/* The same for a member of a list. */
aclnnStatus aclSetDynamicInputTensorAddr(
    aclOpExecutor *executor, size_t irIndex, size_t relativeIndex, aclTensorList *tensors,
    void *addr);
aclnnStatus aclSetDynamicOutputTensorAddr(
    aclOpExecutor *executor, size_t irIndex, size_t relativeIndex, aclTensorList *tensors,
    void *addr);
aclnnStatus aclSetDynamicTensorAddr(
    aclOpExecutor *executor, size_t irIndex, size_t relativeIndex, aclTensorList *tensors,
    void *addr);
aclnnStatus AclSetDynamicInputTensorAddr(
    aclOpExecutor *executor, size_t irIndex, size_t relativeIndex, aclTensorList *tensors,
    void *addr);
aclnnStatus AclSetDynamicOutputTensorAddr(
    aclOpExecutor *executor, size_t irIndex, size_t relativeIndex, aclTensorList *tensors,
    void *addr);
aclnnStatus AclSetDynamicTensorAddr(
    aclOpExecutor *executor, size_t irIndex, size_t relativeIndex, aclTensorList *tensors,
    void *addr);

#ifdef __cplusplus
}
#endif

#endif
