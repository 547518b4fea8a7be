/* aclnnGroupedMatmulV3 is not supported, and is not declared.
   This header is for programs that include it without calling that. */
#ifndef DESPINA_ACLNNOP_GROUPED_MATMUL_V3_H
#define DESPINA_ACLNNOP_GROUPED_MATMUL_V3_H

#include "../aclnn/aclnn_base.h"

#endif
