# Builds each kernel once per CPU variant, as bootmix._core.kernels.<kernel>_<variant>.

package = 'bootmix._core.kernels'
package_dir = package.replace('.', '/')
checked = get_option('boundscheck').to_string('True', 'False')
dependencies = [
  dependency('openmp', language: 'c', required: get_option('openmp')),
  meson.get_compiler('c').find_library('m', required: false),
]

# All modules must come from this one Cython, because they share its runtime code. Meson's own rule
# for Cython would search the PATH again when it builds, and might find another version.
cython = find_program('cython', version: '>=3.1')
cython_args = [
  '-I', meson.current_source_dir(), '-I', meson.project_source_root() / 'src',
  '--shared=' + package + '.cython_shared',
  '-Xlanguage_level=3', '-Xwraparound=False', '-Xcdivision=True',
  '-Xboundscheck=' + checked, '-Xinitializedcheck=' + checked,
]

# core/machine.pyx tests the CPU for exactly these flags.
variants = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mbmi', '-mbmi2']
  variants += {
    'avx2': avx2,
    'avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl'],
  }
endif

# A fused multiply-add rounds differently, and could change a random integer between variants.
unfused = ['-ffp-contract=off']
# GCC's tree-ter undoes the interleaving of independent chains of arithmetic.
fused = ['-ffp-contract=fast'] + meson.get_compiler('c').get_supported_arguments('-fno-tree-ter')
kernels = {
  # Inlined in both places, its instructions are compiled once for numbers and once for tiles.
  'graph/interpreter': fused + ['-funroll-loops', '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION']
    + meson.get_compiler('c').get_supported_arguments(
      '-finline-limit=4000', '--param=large-function-growth=1000',
      '--param=large-stack-frame-growth=10000',
    ),
  'graph/function': unfused,
  'core/blocks': fused,
  'linear/predict': fused,
  'linear/gradient': fused,
  'mixture/factors': fused,
  'trees/descend': unfused,
  'trees/sorting': unfused,
  'linear/logistic': fused,
  'linear/refit': fused,
  'linear/restricted': fused,
  'linear/scatter': fused,
  'mcmc/allocations': fused,
  'mcmc/diagnostics': fused,
  'mcmc/nuts': fused,
  'mcmc/particles': fused,
  'mcmc/regressions': fused,
  'mcmc/splitting': fused,
  'mixture/em': fused,
  'mixture/incomplete': fused,
  'mixture/kmeans': fused,
  'mcmc/metropolis': unfused,
  'core/probe': unfused,
  'resample/gather': unfused,
  'resample/order': unfused,
  'resample/permutations': unfused,
  'resample/schemes': unfused,
  'resample/statistic': unfused + ['-funroll-loops'],
  'resample/summaries': unfused,
  # Left to itself, the compiler packs scattered rows into vectors, which is slower.
  'resample/sums': unfused + ['-fno-tree-slp-vectorize'],
  'subsets/enumeration': fused,
  'subsets/subset_gibbs': fused,
  # Unfused, so that ties between splits fall the same way. Its lanes are filled one by one, and
  # eight cost more than twice four.
  'trees/grow': unfused + meson.get_compiler('c').get_supported_arguments('-mno-avx512f'),
}

# One copy of Cython's memoryview code serves every module, which halves the build time.
py.extension_module(
  'cython_shared',
  custom_target(
    output: 'cython_shared.c',
    command: [cython, '-3', '--generate-shared=@OUTPUT@'],
  ),
  subdir: package_dir,
  install: true,
)

# These have no vector code, so they are built once.
scalar_kernels = [
  'core/enums', 'core/machine', 'core/matrix', 'core/merge', 'mcmc/ensemble', 'mcmc/finite',
  'mcmc/gibbs', 'trees/choices',
]

sources = {}
foreach path : scalar_kernels + kernels.keys()
  name = path.split('/')[1]
  source = custom_target(
    input: path + '.pyx',
    output: name + '.c',
    depfile: name + '.c.dep',
    command: [cython, '-M', cython_args, '--module-name', package + '.' + name, '@INPUT@', '-o', '@OUTPUT@'],
  )
  sources += {path: source}
endforeach

foreach path : scalar_kernels
  py.extension_module(
    path.split('/')[1], sources[path],
    c_args: ['-DBOOTMIX_BOUNDSCHECK=@0@'.format(get_option('boundscheck').to_int())] + unfused,
    include_directories: 'core',
    dependencies: dependencies,
    subdir: package_dir,
    install: true,
  )
endforeach

# Only the name of a kernel's entry point differs between its variants.
foreach path, kernel_flags : kernels
  name = path.split('/')[1]
  foreach variant, variant_flags : variants
    rename = '-DPyInit_@0@=PyInit_@0@_@1@'.format(name, variant)
    py.extension_module(
      name + '_' + variant, sources[path],
      c_args: [rename, '-fno-math-errno'] + variant_flags + kernel_flags,
      include_directories: ['core', 'graph'],
      dependencies: dependencies + (name == 'interpreter' ? [dependency('numpy')] : []),
      subdir: package_dir,
      install: true,
    )
  endforeach
endforeach
