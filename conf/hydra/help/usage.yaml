template: |
  usage: rnnp ${hydra.job.name} [key=value ...] [-m] [--cfg] [--config-dir DIR]

    -m, --multirun         sweep each key=a,b,c
    -c, --cfg              print each job's config, with all its keys, and stop
    -cd, --config-dir DIR  a folder with your own configs
    --hydra-help           Hydra's other options, such as --info and --config-name

  choices:
  $APP_CONFIG_GROUPS
  examples:
  ${hydra.help.footer}
