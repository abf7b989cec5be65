#include "table.h"

namespace emulator {

const Definition *Table::Find(const std::string &name) {
  static Table &table = *new Table;
  if (table.rows_.empty()) {
    AddScalarInstructions(table);
    AddIntegerInstructions(table);
    AddFloatInstructions(table);
    AddMemoryInstructions(table);
  }
  const auto found = table.rows_.find(name);
  return found == table.rows_.end() ? nullptr : &found->second;
}

Definition &Table::Add(const std::string &name, Run run, Type result,
                       std::initializer_list<Type> sources, u32 traits, const char *implied) {
  if (rows_.contains(name)) Stop("the table has %s twice", name.c_str());
  return rows_[name] = {run, result, sources, traits, implied};
}

}  // namespace emulator
