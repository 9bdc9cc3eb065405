find_program(NODE_PROGRAM node REQUIRED)
find_program(NPM_PROGRAM npm REQUIRED)

# The packages go to the build folder, so that a build leaves the sources untouched.
set(manifests package.json package-lock.json .npmrc)
list(TRANSFORM manifests PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
add_custom_command(
  OUTPUT packages.stamp
  COMMAND ${CMAKE_COMMAND} -E copy ${manifests} .
  COMMAND ${NPM_PROGRAM} ci --omit=dev --prefer-offline --loglevel=error
  COMMAND ${CMAKE_COMMAND} -E touch packages.stamp
  DEPENDS ${manifests}
  COMMENT "Installing the console's packages"
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/* static/*)
add_custom_command(
  OUTPUT console_files.cc licenses.txt
  COMMAND ${NODE_PROGRAM} ${CMAKE_CURRENT_SOURCE_DIR}/bundle.js console_files.cc
  DEPENDS bundle.js tsconfig.json ${sources} ${CMAKE_CURRENT_BINARY_DIR}/packages.stamp
  COMMENT "Bundling the console"
  VERBATIM)

add_library(quorate_console STATIC ${CMAKE_CURRENT_BINARY_DIR}/console_files.cc)
target_include_directories(quorate_console PRIVATE ${PROJECT_SOURCE_DIR})
