/* aclnnRecurrentGatedDeltaRule is not supported, and is not declared.
   This header is for programs that include it without calling that. */
#ifndef DESPINA_ACLNNOP_RECURRENT_GATED_DELTA_RULE_H
#define DESPINA_ACLNNOP_RECURRENT_GATED_DELTA_RULE_H

#include "../aclnn/aclnn_base.h"

#endif
