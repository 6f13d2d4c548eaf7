kind: disk
name: data
size: 1
---
# To change it: echo '{"password": "..."}' | pods secret set database
kind: secret
name: database
data:
  password: only-an-example
