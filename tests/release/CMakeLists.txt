# The scripts that need a build of their own are not here: `tests/run --release` runs them.
foreach(script compare deb exports includes install)
    weft_add_script(release_${script} ${script} ${PROJECT_BINARY_DIR})
endforeach()
