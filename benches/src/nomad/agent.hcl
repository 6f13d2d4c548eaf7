# Added to `nomad agent -dev`.

disable_update_check = true
log_level            = "WARN"

consul {
  auto_advertise   = false
  client_auto_join = false
  server_auto_join = false
}

client {
  # Room for every task, whatever the processor reports.
  cpu_total_compute = 10000

  options = {
    "driver.allowlist"     = "raw_exec"
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
  }

  # By default a changed template waits 5 s before it is rendered.
  template {
    wait {
      min = "1ms"
      max = "1ms"
    }
    wait_bounds {
      min = "1ms"
      max = "1ms"
    }
  }
}
