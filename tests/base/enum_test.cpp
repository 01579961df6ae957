#include <tenure/device/location_policy.hpp>
#include <tenure/layer/array_type.hpp>
#include <tenure/shape/data_type.hpp>
#include <tenure/workspace/configuration.hpp>

#include "support/errors.hpp"

namespace tenure {
namespace {

template <class Enum>
std::string round_tripped_names() {
  std::string names;
  for (const Enum value : enum_values<Enum>()) {
    EXPECT_EQ(enum_from_name<Enum>(to_string(value)), value);
    names += to_string(value) + ' ';
  }
  return names;
}

TEST(Enums, HaveUpstreamsNamesInUpstreamsOrder) {
  EXPECT_EQ(round_tripped_names<ArrayType>(),
            "INPUT ACTIVATIONS ACTIVATION_GRAD FF_WORKING_MEM BP_WORKING_MEM "
            "RNN_FF_LOOP_WORKING_MEM RNN_BP_LOOP_WORKING_MEM UPDATER_WORKING_MEM FF_CACHE ");
  EXPECT_EQ(round_tripped_names<LocationPolicy>(), "RAM MMAP ");
  EXPECT_EQ(round_tripped_names<AllocationPolicy>(), "STRICT OVERALLOCATE ");
  EXPECT_EQ(round_tripped_names<SpillPolicy>(), "EXTERNAL REALLOCATE FAIL ");
  EXPECT_EQ(round_tripped_names<LearningPolicy>(), "FIRST_LOOP OVER_TIME NONE ");
  EXPECT_EQ(round_tripped_names<ResetPolicy>(), "BLOCK_LEFT ENDOFBUFFER_REACHED ");
  EXPECT_EQ(round_tripped_names<DebugMode>(), "DISABLED SPILL_EVERYTHING BYPASS_EVERYTHING GUARD ");
  EXPECT_EQ(enum_from_name<ArrayType>("FF_CACHE"), ArrayType::FfCache);
  EXPECT_EQ(enum_from_name<DataType>("BFLOAT16"), DataType::BFloat16);
}

TEST(Enums, AnyOtherNameIsRefusedWithTheChoices) {
  for (const char* name : {"", "mmap", " MMAP", "DISK"}) {
    EXPECT_ERROR(enum_from_name<LocationPolicy>(name), std::invalid_argument, name, "RAM, MMAP");
  }
  const char* const null = nullptr;
  EXPECT_ERROR(enum_from_name<ArrayType>(null), std::invalid_argument, "null");
  EXPECT_ERROR(to_string(static_cast<ArrayType>(9)), std::invalid_argument, "value 9");
}

}  // namespace
}  // namespace tenure
