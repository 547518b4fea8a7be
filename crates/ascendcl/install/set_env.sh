# Points builds and programs at this copy of Despina. Use it from bash or zsh: . set_env.sh

# Wherever the tree has been moved to.
despina_root=$(dirname "$(realpath "${BASH_SOURCE[0]:-$0}")")

export ASCEND_HOME_PATH="$despina_root" ASCEND_TOOLKIT_HOME="$despina_root"
export DDK_PATH="$despina_root" NPU_HOST_LIB="$despina_root/runtime/lib64/stub"
export CANN_PATH="$despina_root"

# Other programs use these names too, so a value that is there stays.
export INSTALL_DIR="${INSTALL_DIR:-$despina_root}" THIRDPART_PATH="${THIRDPART_PATH:-$despina_root}"
export CPU_ARCH="${CPU_ARCH:-$(uname -m)}"

export PATH="$despina_root/bin${PATH:+:$PATH}"
export LD_LIBRARY_PATH="$despina_root/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export PYTHONPATH="$despina_root/python/site-packages${PYTHONPATH:+:$PYTHONPATH}"
export PKG_CONFIG_PATH="$despina_root/lib64/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
export CMAKE_PREFIX_PATH="$despina_root${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}"

unset despina_root
