# Script: writes OUTPUT, the table behind cpp/msl/embedded.h, from the FILES under BASE.
set(entries "")
foreach(name IN LISTS FILES)
  file(READ "${BASE}/${name}" text)
  string(APPEND entries "    {\"${name}\"sv, R\"embedded(${text})embedded\"sv},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"msl/embedded.h\"
using namespace std::string_view_literals;
static constexpr metalcore::msl::EmbeddedFile files[] = {
${entries}};
std::span<const metalcore::msl::EmbeddedFile> metalcore::msl::embedded_files() { return files; }
")
