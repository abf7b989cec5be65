// A program that is linked with a project's operators, and writes what they declare to the file
// argv[1]. The build makes the Python wrappers from that. It includes none of the kit's headers,
// because every project compiles it.
#include <cstdio>
#include <cstdlib>
#include <string>

namespace daliforge::detail {

struct Definition;
std::string DescribeAsJson(const Definition &definition);
void Publish(const Definition &definition);

static std::string &Described() {
  static std::string objects;
  return objects;
}

void Publish(const Definition &definition) {
  Described().append(Described().empty() ? "" : ",\n").append(DescribeAsJson(definition));
}

}  // namespace daliforge::detail

int main(int, char **argv) {
  std::FILE *file = std::fopen(argv[1], "w");
  const bool written = file &&
                       std::fprintf(file, "[%s]\n", daliforge::detail::Described().c_str()) > 0 &&
                       std::fclose(file) == 0;
  if (!written) std::perror(argv[1]);
  std::_Exit(!written);  // The project's destructors may expect a GPU.
}
