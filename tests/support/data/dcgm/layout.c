// Prints layout.txt. DCGM is a checkout of github.com/NVIDIA/DCGM at v4.5.3:
//   cc -I DCGM/dcgmlib layout.c -o layout && ./layout > layout.txt
#include <stddef.h>
#include <stdio.h>

#include "dcgm_fields.h"
#include "dcgm_structs.h"

#define SIZE(type) printf("%s %zu\n", #type, sizeof(type))
#define AT(type, member) printf("%s.%s %zu\n", #type, #member, offsetof(type, member))
#define IS(name) printf("%s %lld\n", #name, (long long)(name))
#define VALUE(type) SIZE(type), AT(type, fieldId), AT(type, fieldType), AT(type, status), AT(type, ts), AT(type, value)

int main(void) {
    SIZE(dcgmConnectV2Params_v2), AT(dcgmConnectV2Params_v2, persistAfterDisconnect);
    AT(dcgmConnectV2Params_v2, timeoutMs), AT(dcgmConnectV2Params_v2, addressIsUnixSocket);
    IS(dcgmConnectV2Params_version2);
    SIZE(dcgmGroupEntityPair_t), AT(dcgmGroupEntityPair_t, entityId);
    VALUE(dcgmFieldValue_v1);
    VALUE(dcgmFieldValue_v2), AT(dcgmFieldValue_v2, entityGroupId), AT(dcgmFieldValue_v2, entityId);
    SIZE(dcgmMigHierarchy_v2), AT(dcgmMigHierarchy_v2, count), AT(dcgmMigHierarchy_v2, entityList);
    IS(dcgmMigHierarchy_version2);
    SIZE(dcgmMigHierarchyInfo_v2), AT(dcgmMigHierarchyInfo_v2, parent);
    AT(dcgmMigHierarchyInfo_v2, info.nvmlInstanceId);
    SIZE(dcgmDeviceMigAttributes_v1), AT(dcgmDeviceMigAttributes_v1, migDevicesCount);
    AT(dcgmDeviceMigAttributes_v1, migAttributesInfo.gpuInstanceId);
    AT(dcgmDeviceMigAttributes_v1, migAttributesInfo.multiprocessorCount);

    IS(DCGM_MAX_NUM_DEVICES), IS(DCGM_INT32_BLANK), IS(DCGM_INT64_BLANK), IS(DCGM_FP64_BLANK);
    IS(DCGM_FE_GPU), IS(DCGM_FE_GPU_I), IS(DCGM_FE_GPU_CI);
    IS(DCGM_GROUP_EMPTY), IS(DCGM_OPERATION_MODE_AUTO), IS(DCGM_FV_FLAG_LIVE_DATA);
    IS(DCGM_ST_BADPARAM), IS(DCGM_ST_NOT_SUPPORTED), IS(DCGM_ST_NVML_ERROR), IS(DCGM_ST_VER_MISMATCH);
    IS(DCGM_ST_UNKNOWN_FIELD), IS(DCGM_ST_NO_DATA), IS(DCGM_ST_NOT_WATCHED), IS(DCGM_ST_GPU_IS_LOST);
    IS(DCGM_ST_CONNECTION_NOT_VALID), IS(DCGM_ST_MAX_LIMIT), IS(DCGM_ST_MODULE_NOT_LOADED);
    IS(DCGM_ST_NVML_NOT_LOADED);

    IS(DCGM_FI_DRIVER_VERSION), IS(DCGM_FI_DEV_NAME), IS(DCGM_FI_DEV_NVML_INDEX), IS(DCGM_FI_DEV_UUID);
    IS(DCGM_FI_DEV_MINOR_NUMBER), IS(DCGM_FI_DEV_PCI_BUSID), IS(DCGM_FI_DEV_CUDA_COMPUTE_CAPABILITY);
    IS(DCGM_FI_DEV_MIG_ATTRIBUTES), IS(DCGM_FI_DEV_XID_ERRORS);
    IS(DCGM_FI_DEV_GPU_UTIL), IS(DCGM_FI_DEV_MEM_COPY_UTIL), IS(DCGM_FI_DEV_ENC_UTIL), IS(DCGM_FI_DEV_DEC_UTIL);
    IS(DCGM_FI_PROF_GR_ENGINE_ACTIVE), IS(DCGM_FI_PROF_SM_ACTIVE), IS(DCGM_FI_PROF_SM_OCCUPANCY);
    IS(DCGM_FI_PROF_PIPE_TENSOR_ACTIVE), IS(DCGM_FI_PROF_DRAM_ACTIVE);
    IS(DCGM_FI_PROF_PCIE_TX_BYTES), IS(DCGM_FI_PROF_PCIE_RX_BYTES);
    IS(DCGM_FI_PROF_NVLINK_TX_BYTES), IS(DCGM_FI_PROF_NVLINK_RX_BYTES);
    IS(DCGM_FI_DEV_FB_USED), IS(DCGM_FI_DEV_FB_FREE), IS(DCGM_FI_DEV_FB_RESERVED), IS(DCGM_FI_DEV_FB_TOTAL);
    IS(DCGM_FI_DEV_SM_CLOCK), IS(DCGM_FI_DEV_MAX_SM_CLOCK), IS(DCGM_FI_DEV_MEM_CLOCK);
    IS(DCGM_FI_DEV_POWER_USAGE), IS(DCGM_FI_DEV_ENFORCED_POWER_LIMIT), IS(DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION);
    IS(DCGM_FI_DEV_GPU_TEMP), IS(DCGM_FI_DEV_MEMORY_TEMP);
    IS(DCGM_FI_DEV_POWER_VIOLATION), IS(DCGM_FI_DEV_SYNC_BOOST_VIOLATION);
    IS(DCGM_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN_NS);
    IS(DCGM_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN_NS);
    IS(DCGM_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN_NS);
    IS(DCGM_FI_DEV_ECC_SBE_VOL_TOTAL), IS(DCGM_FI_DEV_ECC_DBE_VOL_TOTAL), IS(DCGM_FI_DEV_PCIE_REPLAY_COUNTER);
    IS(DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS), IS(DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS);
    IS(DCGM_FI_DEV_ROW_REMAP_PENDING), IS(DCGM_FI_DEV_ROW_REMAP_FAILURE);
}
