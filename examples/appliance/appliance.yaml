name: guestbook
label: Guest book
description: A load balancer, and backends that count their visitors on a disk each.
requires_ssh_key: false

parameters:
  - name: backend_count
    label: Number of backends
    kind: integer
    default: 2
    options: {min: 1, max: 9}
  - name: backend_size
    label: Size of a backend
    kind: cloud.size
    default: small
    options: {min_ram: 256, count_parameter: backend_count}
  - name: data_size
    label: Size of each backend's disk
    kind: cloud.volume_size
    default: 1
    immutable: true
    options: {max: 10, count_parameter: backend_count}
  - name: greeting
    kind: string
    default: Hello
    options: {max_length: 80}
  - name: port
    label: Port of the host
    kind: integer
    default: 30081
    options: {min: 30000, max: 32767}

services:
  - name: balancer
    label: Guest book

usage_template: |
  # {{ cluster.name }}

  {% set url = (cluster | service("balancer")).url -%}
  {% if url -%}
  Open {{ url }} and reload it: {{ cluster.parameter_values.backend_count }} backends take turns to answer.
  {%- else -%}
  The balancer has no address yet.
  {%- endif %}
