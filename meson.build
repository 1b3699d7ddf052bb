project(
  'bootmix', 'c',
  version: '0.2.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)

install_subdir(
  'src/bootmix',
  install_dir: py.get_install_dir(),
  exclude_directories: run_command(
    py, '-c',
    'import glob; print(*glob.glob("**/__pycache__", root_dir="src/bootmix", recursive=True))',
    check: true,
  ).stdout().split(),
  install_tag: 'python-runtime',
)

subdir('pyx')
