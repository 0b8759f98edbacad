format: jb-book
root: book/index
parts:
  - caption: Start here
    chapters:
      - file: book/preface
      - file: book/setup
      - file: book/routes
      - file: book/work
      - file: book/engine
  - caption: I. The CPU's caches
    chapters:
      - file: book/part1
        title: About this part
      - file: notebooks/day01_memory_wall
      - file: notebooks/day02_lines_and_locality
      - file: notebooks/day03_cache_in_software
      - file: notebooks/day04_data_layout
      - file: notebooks/day05_threads_and_pages
      - file: notebooks/day06_find_the_bottleneck
      - file: book/project1
  - caption: II. Loop transforms
    chapters:
      - file: book/part2
        title: About this part
      - file: notebooks/day07_interchange
      - file: notebooks/day08_tiling
      - file: notebooks/day09_unrolling_and_vectors
      - file: notebooks/day10_fusion_and_distribution
      - file: notebooks/day11_all_five_at_once
      - file: book/project2
  - caption: III. The GPU's memories
    chapters:
      - file: book/part3
        title: About this part
      - file: notebooks/day12_global_memory
      - file: notebooks/day13_shared_memory
      - file: notebooks/day14_registers
      - file: notebooks/day15_constant_and_texture
      - file: notebooks/day16_online_softmax
      - file: book/project3
  - caption: IV. An engine
    chapters:
      - file: book/part4
        title: About this part
      - file: notebooks/day17_tokens_and_attention
      - file: notebooks/day18_whole_model
      - file: notebooks/day19_kv_cache
      - file: notebooks/day20_pages
      - file: notebooks/day21_paged_attention
      - file: notebooks/day22_scheduler
      - file: notebooks/day23_sampling
      - file: book/project4
  - caption: V. An engine that remembers
    chapters:
      - file: book/part5
        title: About this part
      - file: notebooks/day24_prefix_fingerprints
      - file: notebooks/day25_prompts_that_hit
      - file: notebooks/day26_eviction
      - file: notebooks/day27_across_restarts
      - file: notebooks/day28_surviving_crashes
      - file: book/project5
  - caption: VI. Put it to work
    chapters:
      - file: book/part6
        title: About this part
      - file: notebooks/day29_cost_of_a_step
      - file: notebooks/day30_serve
      - file: notebooks/day31_more_than_one_device
      - file: notebooks/day32_fewer_bytes
      - file: notebooks/day33_guess_and_check
      - file: notebooks/day34_more_than_one_machine
      - file: notebooks/day35_not_every_token_has_kv
  - caption: Reference
    chapters:
      - file: book/glossary
      - file: book/bibliography
      - file: book/reference
      - file: book/teaching
      - file: book/plans
      - file: book/grading
      - file: book/project-marks
      - file: book/sample-report
  - caption: The engine's manual
    chapters:
      - file: docs/api
      - file: docs/commands
      - file: docs/architecture
      - file: docs/models
      - file: docs/limits
      - file: docs/performance
      - file: docs/processors
      - file: docs/quantisation
      - file: docs/speculation
      - file: docs/server
      - file: docs/replicas
      - file: docs/eviction
      - file: docs/disk-format
      - file: docs/gpu
      - file: docs/parallel
      - file: docs/chapters
      - file: docs/site
      - file: docs/browser
      - file: docs/translation
      - file: docs/publishing
